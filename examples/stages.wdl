version 1.0

# Calls that hold a known amount of memory for a known time, for trying `plan` against a real run.
workflow stages {
  input {
    Int width = 6
  }
  call hold as prepare { input: mib = 100, seconds = 15 }
  scatter (i in range(width)) {
    call hold as align { input: mib = 300, seconds = 25, waits_for = [prepare.done] }
  }
  call hold as annotate { input: mib = 500, seconds = 35, waits_for = [prepare.done] }
  call hold as merge { input: mib = 800, seconds = 15, waits_for = flatten([align.done, [annotate.done]]) }
}

task hold {
  input {
    Int mib
    Int seconds
    Array[String] waits_for = []
  }
  command <<<
    python3 -c 'import time; held = b"x" * (~{mib} << 20); time.sleep(~{seconds})'
  >>>
  runtime {
    memory: "~{2 * mib} MiB"
    time_minutes: 5
  }
  output {
    String done = "done"
  }
}
