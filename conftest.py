pytest_plugins = ["warpmeter.runner.plugin"]
