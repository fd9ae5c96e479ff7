import type { CommandRegistry } from '@lumino/commands';

import type { IDequeModel } from '../tokens';

/** Views draw the model, and act only through commands. */
export interface IViewProps {
  model: IDequeModel;
  commands: CommandRegistry;
}

export interface ITabViewProps extends IViewProps {
  id: number;
  shown: boolean;
  onName: (name: string) => void;
}
