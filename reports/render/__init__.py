"""How pages, plots and terminal text are drawn. Nothing here names a family."""
