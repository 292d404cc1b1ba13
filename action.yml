name: warpmeter
description: Gate a pull request against its base, or a branch on its history of benchmark runs
branding: { icon: activity, color: green }

inputs:
  paths:
    description: Your benchmarks' files and folders, quoted as in a shell. Without any, warpmeter's own suite runs.
    default: ""
  against:
    description: base, history, or machine-code, which needs no GPU. By default it is base for a pull request with paths, and otherwise history.
    default: ""
  build:
    description: Against the base or its machine code, a shell command that builds each side.
    default: ""
  arguments:
    description: More arguments for `warpmeter compare`, `diff` or `run`, such as --require-gpu.
    default: ""
  accept:
    description: Against the history, true takes this run as the new baseline.
    default: "false"
  history-branch:
    description: The branch that holds the history, and its page for GitHub Pages.
    default: warpmeter-history
  name:
    description: Tells this job's comment from those of other jobs. Give one in a matrix.
    default: ""
  install:
    description: false uses the warpmeter that the job's Python has already.
    default: "true"
  token:
    description: For the comment and for publishing the history's page, which need write access to `pull-requests` and to `pages`. With none, neither is done.
    default: ${{ github.token }}

outputs:
  folder:
    description: The folder with the verdict as Markdown and JSON, any diffs of machine code, and against the history the whole run.
    value: ${{ steps.gate.outputs.folder }}

# Every input travels in the environment, so that no shell ever reads it.
runs:
  using: composite
  steps:
    - name: Install
      if: ${{ inputs.install == 'true' }}
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_AGAINST: ${{ inputs.against }}
      run: python -m tools.action install

    - name: Measure and judge
      id: gate
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_ACCEPT: ${{ inputs.accept }}
        INPUT_HISTORY_BRANCH: ${{ inputs.history-branch }}
      run: python -m tools.action gate

    # A step of its own, so that the benchmarks do not inherit the token.
    - name: Report
      if: ${{ !cancelled() }}
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        INPUT_FOLDER: ${{ steps.gate.outputs.folder }}
        INPUT_HISTORY_BRANCH: ${{ inputs.history-branch }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: python -m tools.action report
