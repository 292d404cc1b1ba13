"""Having GitHub Pages publish the history's page. By GitHub's docs, a workflow's own push starts no build."""

import os

from tools.action import api
from tools.action.job import annotate


def request_build(token: str, branch: str) -> None:
    """Ask for a build, if Pages serves this branch."""
    site = f"repos/{os.environ['GITHUB_REPOSITORY']}/pages"
    try:
        if api.call(token, "GET", site)["source"]["branch"] != branch:
            return
    except (OSError, *api.ODD_REPLY):  # most repositories have no site
        return
    try:
        api.call(token, "POST", f"{site}/builds")
    except (OSError, *api.ODD_REPLY) as error:
        annotate("warning", f"Pages was not asked to publish the page, which takes `pages: write`: {error}")
