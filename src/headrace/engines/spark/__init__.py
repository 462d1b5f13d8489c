"""Runs steps on Apache Spark. Nothing imports this until a pipeline asks for it."""
