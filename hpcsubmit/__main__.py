from hpcsubmit.cli import main

main(prog_name="hpcsubmit")
