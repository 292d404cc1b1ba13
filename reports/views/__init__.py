"""What each output says. Views choose from an `Analysis`, and `render` draws the result."""
