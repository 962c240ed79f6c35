"""Other libraries' interfaces: Gymnasium, JaxMARL, PettingZoo, Inspect AI and TRL."""
