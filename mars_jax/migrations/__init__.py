"""Opening what earlier releases stored. There is a module for each kind of file."""
