"""The product's settings, with the fault tests' job handler registered in every process."""

import tests.tellwhy.seeding  # noqa: F401
from tellwhy.settings import *  # noqa: F403
