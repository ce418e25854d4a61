from mcpprobe.cli.main import main

main()
