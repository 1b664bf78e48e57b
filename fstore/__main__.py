from fstore.cli import main

main(prog_name="fstore")
