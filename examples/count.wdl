version 1.0

# Needs nothing but a shell, so it runs anywhere.
task count {
  input {
    String sample
    File reads
  }
  command <<<
    echo $(( $(wc -l < '~{reads}') / 4 ))
  >>>
  runtime {
    memory: "200 MiB"
    time_minutes: 1
  }
  output {
    Int records = read_int(stdout())
  }
}
