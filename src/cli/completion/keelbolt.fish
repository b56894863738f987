# Add to ~/.config/fish/config.fish:  keelbolt completions fish | source
function __keelbolt_complete
    set -l current (commandline -ct)
    keelbolt __complete (commandline -opc)[2..-1] "$current" 2>/dev/null | string match -r '.+'; or __fish_complete_path "$current"
end
complete -c keelbolt -f -a '(__keelbolt_complete)'
