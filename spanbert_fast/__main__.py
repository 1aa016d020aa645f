from spanbert_fast.cli.main import main

main()
