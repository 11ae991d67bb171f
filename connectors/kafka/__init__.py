"""Kafka topics, as a pipeline's source or sink."""
