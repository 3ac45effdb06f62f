"""``python -m pulsatrix`` is the ``pulsatrix`` command."""

from pulsatrix.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
