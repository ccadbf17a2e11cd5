"""The kgplugin command."""
