from kgplugin.cli.main import console

console()
