version 1.0

# faulty.wdl without its faults: call_loops has `gpu` for Caper, and the same image under Docker and Singularity.

struct Images {
  String docker
  String singularity
}

workflow contacts {
  input {
    Array[String] libraries = ["liver", "lung"]
    String docker = "example/contacts:1"
    String singularity = "docker://example/contacts:1"
    String loops_docker = "example/contacts:1-cuda"
  }

  Images general = object { docker: docker, singularity: singularity }
  Images for_loops = object { docker: loops_docker, singularity: "docker://" + loops_docker }

  scatter (library in libraries) {
    call count_pairs { input: library = library, images = general }
  }
  call build_matrix { input: pairs = count_pairs.pairs, images = general }
  call call_loops { input: matrix = build_matrix.matrix, images = for_loops }

  output {
    String compiler = call_loops.compiler
    File loops = call_loops.loops
  }
}

task count_pairs {
  input {
    String library
    Images images
  }
  command <<<
    printf '%s\t%s\n' '~{library}' 120 > pairs.tsv
  >>>
  runtime {
    cpu: 2
    memory: "4 GB"
    docker: images.docker
    singularity: images.singularity
  }
  output {
    File pairs = "pairs.tsv"
  }
}

task build_matrix {
  input {
    Array[File] pairs
    Images images
  }
  command <<<
    while read -r file; do cat "$file"; done < '~{write_lines(pairs)}' | sort > matrix.tsv
  >>>
  runtime {
    memory: "24 GB"
    docker: images.docker
    singularity: images.singularity
  }
  output {
    File matrix = "matrix.tsv"
  }
}

# Stands for a program that compiles its kernel when it runs.
task call_loops {
  input {
    File matrix
    Images images
  }
  command <<<
    set -e
    nvcc --version > compiler.txt
    cut -f1 '~{matrix}' > loops.txt
  >>>
  runtime {
    memory: "8 GB"
    gpu: 1
    gpuCount: 1
    docker: images.docker
    singularity: images.singularity
  }
  output {
    String compiler = read_string("compiler.txt")
    File loops = "loops.txt"
  }
}
