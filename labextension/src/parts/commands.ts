import { showErrorMessage } from '@jupyterlab/apputils';
import type { CommandRegistry } from '@lumino/commands';

import { messageOf } from '../api';
import { CommandIDs } from '../tokens';

interface IArgs {
  /** Of a job or a sweep. */
  id: number;
  /** Empty where something new is to be made, or the user is to choose. */
  name: string;
  /** Of an output, or the id of a service's token. */
  path: string;
}

/** Adds a command whose failure is shown in a dialog, under its `title`. That is its label too, unless `looks` has one. */
export function addAction(
  commands: CommandRegistry,
  command: string,
  title: string,
  act: (args: IArgs) => Promise<unknown>,
  looks: Partial<CommandRegistry.ICommandOptions> = {}
): void {
  commands.addCommand(command, {
    label: title,
    ...looks,
    execute: ({ id, name = '', path = '' }) =>
      act({ id: Number(id), name: name as string, path: path as string }).catch(error =>
        showErrorMessage(title, messageOf(error))
      )
  });
}

/** Opens what an id such as `7`, `s7` or `f7` names. */
export function openById(commands: CommandRegistry, id: string): void {
  const command = { s: CommandIDs.openSweep, f: CommandIDs.openFlow }[id.charAt(0)] ?? CommandIDs.openJob;
  void commands.execute(command, { id: Number(id.replace(/^[sf]/, '')) });
}
