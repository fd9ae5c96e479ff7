import { MenuSvg } from '@jupyterlab/ui-components';
import type { CommandRegistry } from '@lumino/commands';

import { CommandIDs } from '../tokens';

/** Opens a template's menu at a place on the screen. */
export function openTemplateMenu(commands: CommandRegistry, name: string, x: number, y: number): void {
  const menu = new MenuSvg({ commands });
  menu.addClass('jp-ThemedContainer');
  for (const command of [
    CommandIDs.newNotebook,
    CommandIDs.launchLab,
    CommandIDs.editTemplate,
    CommandIDs.cloneTemplate,
    CommandIDs.exportTemplate,
    CommandIDs.deleteTemplate
  ]) {
    menu.addItem({ command, args: { name } });
  }
  // A menu closes before it runs the chosen command.
  menu.aboutToClose.connect(() => setTimeout(() => menu.dispose()));
  menu.open(x, y);
}
