"""One folder for each framework, with all that we know of it, behind `runtime.adapters.Adapter`."""
