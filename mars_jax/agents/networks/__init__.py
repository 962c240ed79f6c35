"""Networks, and the encoders that turn observations into their inputs."""
