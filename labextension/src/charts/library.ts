/** The parts of ECharts that we use. Only `Plot` loads this, and only when a chart is first drawn. */
import { BarChart, LineChart, ParallelChart } from 'echarts/charts';
import { GridComponent, TooltipComponent, VisualMapContinuousComponent } from 'echarts/components';
import { use as register } from 'echarts/core';
import { SVGRenderer } from 'echarts/renderers';

register([
  BarChart,
  LineChart,
  ParallelChart,
  GridComponent,
  TooltipComponent,
  VisualMapContinuousComponent,
  SVGRenderer
]);

export { init } from 'echarts/core';
