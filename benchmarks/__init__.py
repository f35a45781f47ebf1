"""RVP beside its rivals. Start it with run.sh. `suite` has the benchmarks, and `systems` what they run on."""
