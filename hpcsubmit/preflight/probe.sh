# shellcheck shell=bash disable=SC2154
# Runs where a task's command would, and prints what it sees as NAME=VALUE. It judges nothing.
# ./wanted sets `inputs`, `nvcc` and `gpu`.
say() { printf '%s=%s\n' "$1" "${2//$'\n'/;}"; }

# try NAME COMMAND...
try() {
    local output
    output=$("${@:2}" 2>&1)
    set -- "$1" $?
    say "$1" "$output"
    say "$1-status" "$2"
    return "$2"
}

say step "work folder"
# shellcheck source=/dev/null
. ./wanted
say bash "${BASH_VERSION%%(*}"
write() { : >written; }
try write write

if ((${#inputs[@]})); then
    say step inputs
    hidden=
    for n in "${!inputs[@]}"; do [[ -r ${inputs[n]} ]] || hidden+=" $n"; done
    say hidden "$hidden"
fi

if [[ $gpu ]]; then
    say step "GPU"
    say devices "${CUDA_VISIBLE_DEVICES:-}"
    try cards nvidia-smi --query-gpu=index,name,driver_version --format=csv,noheader,nounits
    # Older drivers do not know this field.
    try capabilities nvidia-smi --query-gpu=compute_cap --format=csv,noheader,nounits
fi

if [[ $nvcc$gpu ]]; then
    say step nvcc
    if try nvcc nvcc --version; then
        try architectures nvcc --list-gpu-arch
        if [[ $gpu ]]; then
            say step kernel
            first=${CUDA_VISIBLE_DEVICES:-0}
            capability=$(nvidia-smi --id="${first%%,*}" --query-gpu=compute_cap --format=csv,noheader,nounits 2>&1)
            # A card that is newer than nvcc still runs the PTX of its default architecture.
            try compile nvcc "-arch=sm_${capability/./}" -o kernel kernel.cu || try compile nvcc -o kernel kernel.cu
            [[ -x kernel ]] && try kernel ./kernel
        fi
    fi
fi
say finished yes
