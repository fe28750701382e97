"""The entry point of the `transit` command."""

import gc


def main() -> None:
    # What the imports make is never garbage, and searching it costs a fifth of a short command.
    gc.disable()
    from transit_worker import cli

    gc.freeze()
    gc.enable()
    cli.main(prog_name="transit")


if __name__ == "__main__":
    main()
