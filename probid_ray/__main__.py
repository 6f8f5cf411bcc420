from probid_ray.cli.main import main

main()
