"""A queue worker that pays suppliers' invoices. It is held out: the product is not to be tuned to its mutants."""
