from cluster.bench.turn import main

main()
