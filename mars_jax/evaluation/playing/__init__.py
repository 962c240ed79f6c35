"""Playing policies on episodes, which gives the rows that the folder above reports on."""
