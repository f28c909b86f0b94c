# shellcheck shell=bash
# The scripts need bash 4.4, flock and GNU's tools, which Linux has. On macOS this puts Homebrew's
# first on PATH. It must itself run in the bash 3.2 of macOS.

if [[ $(uname -s) == Darwin ]]; then
  brew_formulae=(bash coreutils findutils flock gnu-sed)
  if ! brew list "${brew_formulae[@]}" &>/dev/null; then
    echo "Error: on macOS, first install Homebrew and run: brew install ${brew_formulae[*]}" >&2
    exit 1
  fi
  brew_prefix=$(brew --prefix)
  for brew_formula in "${brew_formulae[@]}"; do
    PATH=$brew_prefix/opt/$brew_formula/libexec/gnubin:$brew_prefix/opt/$brew_formula/bin:$PATH
  done
fi
