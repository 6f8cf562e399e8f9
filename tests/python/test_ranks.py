"""Runs the cases of the modules below as one job, since a job takes long to start."""

from cases_arrays import *  # noqa: F403
from cases_collectives import *  # noqa: F403
from cases_lifetimes import *  # noqa: F403
from cases_messages import *  # noqa: F403
from cases_plans import *  # noqa: F403
from cases_streams import *  # noqa: F403
from cases_windows import *  # noqa: F403
from python_case import main

main()
