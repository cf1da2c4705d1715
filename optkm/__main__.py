"""`python -m optkm`."""

from optkm.cli import main

raise SystemExit(main())
