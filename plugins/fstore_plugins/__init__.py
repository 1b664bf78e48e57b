"""The built-in operators. Each subpackage is a plugin, loaded by entry point, that imports only `fstore.api`."""
