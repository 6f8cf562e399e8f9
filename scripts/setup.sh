# shellcheck shell=bash
# Sourced by the other scripts: installs Debian packages and builds Weir, in the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# These jobs stay on one machine, so Open MPI need not look for a network, and warn if it is odd.
export OMPI_MCA_btl=${OMPI_MCA_btl:-self,vader} OMPI_MCA_pml=${OMPI_MCA_pml:-ob1}

say() {
    printf '\n== %s\n' "$*"
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

has_command() {
    PATH=$PATH:/usr/sbin command -v "$1" >/dev/null
}

has_header() {
    "$1" -E -include "$2" -x c /dev/null &>/dev/null
}

# A distribution's matplotlib is for its own Python, which need not be the first on the path.
python_with_matplotlib() {
    local python
    for python in python3 /usr/bin/python3; do
        if $python -c 'import matplotlib' &>/dev/null; then
            echo $python
            return
        fi
    done
}

# Looks for what the package provides, which need not have come from apt.
has_package() {
    case $1 in
    build-essential) has_command make && has_command c++ && has_header cc stdio.h ;;
    libpng-dev) has_header cc png.h ;;
    libucx-dev) has_header cc ucp/api/ucp.h ;;
    libhwloc-dev) has_header cc hwloc.h ;;
    libopenmpi-dev) has_header mpicc.openmpi mpi.h ;;
    libmpich-dev) has_header mpicc.mpich mpi.h ;;
    openmpi-bin) has_command mpiexec.openmpi ;;
    mpich) has_command mpiexec.mpich ;;
    golly) has_command bgolly ;;
    groff-base) has_command groff ;;
    dpkg-dev) has_command dpkg-shlibdeps ;;
    environment-modules) has_command modulecmd ;;
    iproute2) has_command ip ;;
    ninja-build) has_command ninja ;;
    munge) has_command munged ;;
    slurm-client) has_command srun ;;
    qemu-system-x86) has_command qemu-system-x86_64 ;;
    qemu-user) has_command qemu-aarch64 ;;
    gcc-aarch64-linux-gnu) has_command aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) has_header aarch64-linux-gnu-gcc stdio.h ;;
    busybox-static | ibverbs-providers) dpkg -s "$1" &>/dev/null ;;
    python3-matplotlib) [[ $(python_with_matplotlib) ]] ;;
    python3-dev) python3 -c 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")' &>/dev/null ;;
    python3-venv) python3 -c 'import ensurepip' &>/dev/null ;;
    *) has_command "$1" ;;
    esac
}

missing_packages() {
    local package
    for package; do
        has_package "$package" || echo "$package"
    done
}

apt_get() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o Dpkg::Use-Pty=0 \
        -o DPkg::Lock::Timeout=120 -o Acquire::http::Timeout=15 -o Acquire::Retries=1 "$@"
}

# Installs those that are missing, and fails if it cannot. Needs no network if none is.
install_packages() {
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]} > 0)) || return 0
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have the packages.
    apt_get update || true
    apt_get install --no-install-recommends "${missing[@]}" >/dev/null
}

require_packages() {
    install_packages "$@" ||
        die "cannot install $(missing_packages "$@" | xargs): that needs apt, a network and root or sudo"
}

require_mpi() {
    case $1 in
    openmpi) require_packages libopenmpi-dev openmpi-bin ;;
    mpich) require_packages libmpich-dev mpich ;;
    *) die "name an MPI: openmpi or mpich" ;;
    esac
}

# Any MPI will do. Open MPI is installed where there is none.
require_build_tools() {
    local packages=(build-essential cmake libhwloc-dev libpng-dev)
    has_header mpicc mpi.h || packages+=(libopenmpi-dev openmpi-bin)
    require_packages "${packages[@]}"
    install_packages libucx-dev || say "Building without UCX: cannot install libucx-dev"
}

venv=build-venv
# shellcheck disable=SC2034 # the scripts pass these to cmake
with_python=(-DWEIR_PYTHON=ON -DPython_EXECUTABLE="$PWD/$venv/bin/python")

# python_packages NAME==VERSION..., installed in $venv if one is missing. Scripts may do so at once.
python_packages() (
    flock 9
    for package; do
        if [[ ! $(compgen -G "$venv/lib/*/site-packages/${package/==/-}.dist-info") ]]; then
            { [[ -x $venv/bin/pip ]] || python3 -m venv $venv; } &&
                $venv/bin/pip install --quiet --no-compile --disable-pip-version-check "$@"
            return
        fi
    done
) 9<scripts/setup.sh </dev/null

# What the Python package needs for its build and its tests.
install_python_tools() {
    install_packages python3-dev python3-venv &&
        python_packages nanobind==3.1.0 numpy==2.2.6 mpi4py==4.1.2 typing_extensions==4.15.0
}

# All architectures take long to compile. Without a GPU, the oldest and the newest show that they do.
few_architectures() {
    if has_gpu; then
        nvidia-smi --query-gpu=compute_cap --format=csv,noheader | tr -d '. ' | paste -sd ';'
    else
        echo 'oldest;newest'
    fi
}

# configure FOLDER SUFFIX [CMAKE_OPTION...], for the MPI whose compiler is mpiccSUFFIX.
configure() {
    if has_command ninja; then
        export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
    fi
    cmake -S . -B "$1" --log-level=WARNING --no-warn-unused-cli -DCMAKE_RULE_MESSAGES=OFF \
        -DWEIR_CUDA_ARCHITECTURES="$(few_architectures)" \
        -DMPI_C_COMPILER="$(command -v "mpicc$2")" \
        -DMPIEXEC_EXECUTABLE="$(command -v "mpiexec$2")" "${@:3}"
}

# Takes the arguments of configure. $build_target may name a part to build.
build() {
    say "Building in $1"
    configure "$@"
    cmake --build "$1" --parallel "$(nproc)" --target "${build_target:-all}" |
        sed '/^\[[0-9]*\/[0-9]*\] /d'
}

# run_tests FOLDER [CTEST_OPTION...]
# More tests than cores run at once, as many spend their time waiting for a launch or a timeout.
run_tests() {
    ctest --test-dir "$1" --parallel $(($(nproc) + 2)) --no-tests=error --output-on-failure "${@:2}"
}

is_built_with_cuda() {
    grep -q '\.cu"' "$1/compile_commands.json"
}

has_gpu() {
    [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]
}

can_use_mps() {
    has_gpu && has_command nvidia-cuda-mps-control
}
