from mars_jax.cli import main

main()
