"""The one page about several machines. `page` chooses its sections, and the other modules make them."""
