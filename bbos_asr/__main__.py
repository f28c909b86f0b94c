from bbos_asr.cli import main

main()
