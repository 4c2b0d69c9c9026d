version 1.0

task align {
  input {
    File reads
    File reference
    Int threads = 8
  }
  command <<<
    minimap2 -a -t ~{threads} '~{reference}' '~{reads}' > aligned.sam
  >>>
  runtime {
    cpu: threads
    memory: "16 GB"
    time_minutes: 90
    docker: "example/minimap2:2.28"
  }
  output {
    File sam = "aligned.sam"
  }
}
