# Counts the words of a folder of files. For a folder of your own:
#   rvp run examples/word-count/job.yaml --input corpus=FOLDER --output out
name: word-count
image: system
workdir: .
inputs: {corpus: ../../docs}
budget: 5
stages:
  count:
    each_file: corpus
    batch: 25
    run: python3 count.py "$RVP_ITEMS" > "$RVP_OUT/counts.tsv"
  total:
    needs: [count]
    run: python3 merge.py /in/count > "$RVP_OUT/counts.tsv" && head -n 10 "$RVP_OUT/counts.tsv"
