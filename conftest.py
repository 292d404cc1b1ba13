pytest_plugins = ["warpmeter.runner.plugin", "warpmeter.runner.replay"]
