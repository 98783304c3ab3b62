from stepwatch.cli import main

main(prog_name="stepwatch")
