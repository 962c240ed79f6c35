"""Fast array code: packed maps, ray sweeps, random bits and batching. It holds no rules."""
