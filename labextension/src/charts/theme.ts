import type { EChartsOption } from 'echarts';
import { useSyncExternalStore } from 'react';

/** Those that tell series apart, in both of JupyterLab's themes. */
export const TONES = [
  '--jp-brand-color1',
  '--jp-warn-color1',
  '--jp-success-color1',
  '--jp-error-color1',
  '--jp-mirror-editor-operator-color',
  '--jp-info-color1',
  '--jp-ui-font-color1',
  '--jp-layout-color4'
];

/** ECharts mixes colours, so it needs the variables' values. */
export interface ITheme {
  tones: string[];
  text: string;
  faintText: string;
  line: string;
  background: string;
  font: string;
}

export function themeOf(node: HTMLElement): ITheme {
  const style = getComputedStyle(node);
  const read = (name: string): string => style.getPropertyValue(name).trim();
  return {
    tones: TONES.map(read),
    text: read('--jp-ui-font-color1'),
    faintText: read('--jp-ui-font-color2'),
    line: read('--jp-border-color2'),
    background: read('--jp-layout-color1'),
    font: style.fontFamily
  };
}

function onThemeChange(onChange: () => void): () => void {
  const observer = new MutationObserver(onChange);
  observer.observe(document.body, { attributeFilter: ['data-jp-theme-name'] });
  return () => observer.disconnect();
}

export const useThemeName = (): string | undefined =>
  useSyncExternalStore(onThemeChange, () => document.body.dataset.jpThemeName);

export const labelStyle = (theme: ITheme) => ({ color: theme.faintText, fontSize: 11, hideOverlap: true });

export const axisStyle = (theme: ITheme) => ({
  axisLine: { onZero: false, lineStyle: { color: theme.line } },
  axisTick: { show: false },
  splitLine: { lineStyle: { color: theme.line } }
});

export const tooltipStyle = (theme: ITheme) => ({
  confine: true,
  padding: 6,
  backgroundColor: theme.background,
  borderColor: theme.line,
  textStyle: { color: theme.text, fontSize: 12 }
});

export const GRID: EChartsOption['grid'] = { top: 10, right: 12, bottom: 0, left: 0 };
