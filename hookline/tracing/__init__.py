"""OpenTelemetry. Nothing of it is imported unless the host or an OTEL_* variable asks for it."""
