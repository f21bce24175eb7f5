from acp_session.cli.main import main

main(prog_name="acp-session")
