"""The catalog, the planner, the executor and the pipeline runner."""
