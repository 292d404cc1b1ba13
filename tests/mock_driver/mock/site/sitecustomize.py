"""Python imports this first in every process that has this folder on its PYTHONPATH."""

from tests.mock_driver.mock import install

install()
