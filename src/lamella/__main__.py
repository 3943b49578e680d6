"""`python -m lamella` is the `lamella` command."""

from lamella.cli import main

raise SystemExit(main())
