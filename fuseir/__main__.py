from fuseir.cli import app

app(prog_name="fuseir")
