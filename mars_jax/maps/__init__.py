"""Reading users' map files as levels. `loading.py` is the way in."""
