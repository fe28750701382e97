from transit_worker.cli import main

main(prog_name="transit")
